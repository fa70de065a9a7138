"""imageio 2.5."""

import imageio
import numpy as np
from habit import show
from PIL import Image

colour = np.arange(6).reshape(1, 2, 3) / 5


def written(image):
    imageio.imwrite("a.png", image)
    return imageio.imread("a.png")


show(
    "floats", lambda: [written(colour), written(colour * 2 - 1), written(colour.astype("f4") * 90)]
)
show("integers", lambda: [written((colour * 5).astype(int)), written(np.eye(2, dtype="u2") * 300)])
show("one channel", lambda: [written(colour[..., :1]), written(np.eye(2, dtype=bool).astype("u1"))])
imageio.imsave("a.jpg", np.full((8, 8), 0.5))
show("imsave", lambda: imageio.imread("a.jpg")[0, 0])
show(
    "fps",
    lambda: [
        imageio.mimsave("a.gif", [colour, 1 - colour], fps=5),
        Image.open("a.gif").info["duration"],
    ],
)
show(
    "seconds",
    lambda: [
        imageio.mimwrite("a.gif", [colour, 1 - colour], duration=0.5),
        Image.open("a.gif").info["duration"],
        "loop" in Image.open("a.gif").info,
    ],
)
show("grey", lambda: imageio.imread("a.png", as_gray=True, pilmode="RGB"))
