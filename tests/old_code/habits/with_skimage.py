"""scikit-image 0.14."""

import numpy as np
from habit import show
from skimage import color, draw, filters, io, measure, morphology, transform

colour = (np.arange(8 * 8 * 3).reshape(8, 8, 3) * 37 % 101) / 100
grey = colour[..., 0]
show(
    "ssim",
    lambda: [
        measure.compare_ssim(grey, grey.T),
        measure.compare_ssim(colour, colour**2, multichannel=True),
    ],
)
show(
    "rescale",
    lambda: [
        transform.rescale(colour, 2).shape,
        transform.rescale(colour, 2, multichannel=False).shape,
    ],
)
show(
    "gaussian",
    lambda: [
        filters.gaussian(colour, 1)[0, 0],
        filters.gaussian(colour, 1, multichannel=True)[0, 0],
    ],
)
show(
    "grey",
    lambda: [
        color.rgb2grey(colour)[0, 1],
        color.rgb2gray(grey)[0, 1],
        color.rgb2gray(np.ones((1, 1, 4))),
    ],
)
show("circle", lambda: draw.circle(1, 1, 1.2))
show("selem", lambda: morphology.dilation(grey, selem=np.ones((3, 3)))[0])
show(
    "floats",
    lambda: [
        io.imsave("a.png", colour),
        io.imread("a.png")[0],
        io.imread("a.png", as_grey=True).shape,
    ],
)
show("resize", lambda: transform.resize(np.eye(2, dtype=bool), (4, 4), mode="edge")[1])
