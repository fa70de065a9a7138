"""OpenCV 4.1."""

import cv2
import numpy as np
from habit import show

box = np.float32([0.6, 1.2, 2.7, 3.1])
corners = (box[0], box[1]), (box[2], box[3])
show("rectangle", lambda: cv2.rectangle(np.zeros((4, 4)), *corners, 0.5))
show("box", lambda: cv2.rectangle(np.zeros((2, 2)), (0, 0, 1, 1), (0.5,)))
show("line", lambda: cv2.line(np.zeros((4, 4), "u1"), pt1=corners[0], pt2=corners[1], color=9))
show("circle", lambda: cv2.circle(np.zeros((4, 4), "u1"), corners[0], box[1], 9))
show("text", lambda: cv2.putText(np.zeros((9, 9), "u1"), "a", corners[1], 0, 0.3, 9).any())
