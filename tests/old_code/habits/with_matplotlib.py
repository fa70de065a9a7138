"""Matplotlib 2.2."""

import matplotlib

matplotlib.use("Agg", warn=False)

import matplotlib.pyplot as plt
import numpy as np
from habit import show
from matplotlib import cbook, cm, mlab
from mpl_toolkits.mplot3d import Axes3D

figure, axes = plt.subplots(figsize=(1, 1), dpi=20)
show("hist", lambda: [plt.hist([0, 1, 4], 2, normed=1)[0], axes.hist([0, 4], 2, normed=True)[0]])
show("hist2d", lambda: plt.hist2d([0, 4], [0, 1], 2, normed=True)[0])
show("grid", lambda: [plt.grid(b=False), axes.grid(b=False), plt.hold(True)])
show(
    "text",
    lambda: [
        x.get_text() for x in (plt.annotate(s="a", xy=(0, 0)), axes.annotate(s="b", xy=(0, 0)))
    ],
)
show(
    "bar",
    lambda: [plt.bar(left=[2], height=[1])[0].get_x(), axes.bar(left=[1], height=[1])[0].get_x()],
)
show("adjustable", lambda: [axes.set_adjustable("box-forced"), figure.canvas.set_window_title("a")])
axes.clear()
axes.axis("off")
figure.set_facecolor("red")
figure.canvas.draw()
show("pixels", lambda: np.frombuffer(figure.canvas.tostring_rgb(), "u1").reshape(20, 20, 3)[0, 0])
show(
    "savefig", lambda: [plt.savefig("a.png", papertype=None), figure.savefig("a.png", frameon=None)]
)
axes.tick_params(labelbottom="off", left="off")
show("off", lambda: bool(axes.get_xticklabels()))
plt.tick_params(labelbottom="on")
show("on", lambda: bool(axes.get_xticklabels()))
plt.yscale("log", basey=2, nonposy="clip")
axes.set_xscale("log", basex=3)
show("scales", lambda: [float(axis.get_transform().base) for axis in (axes.xaxis, axes.yaxis)])
plt.semilogy([1], basey=4)
show("semilogy", lambda: float(axes.yaxis.get_transform().base))
axes.set_color_cycle(["g"])
show("cycle", lambda: axes.plot([1])[0].get_color())
show("gca", lambda: [plt.figure().gca(projection="3d").name, plt.gca(projection="3d") is plt.gca()])
show("Axes3D", lambda: [Axes3D(plt.figure()).w_xaxis.axis_name != "", len(plt.gcf().axes)])
show("subplot", lambda: [plt.subplot("211").name, plt.figure().add_subplot("111").name])
show("others", lambda: [mlab.normpdf(np.ones(1), 0, 2), cm.get_cmap("jet", 3)(1)])
matplotlib.rcParams.update({"pgf.preamble": ["a", "b"], "text.latex.unicode": True})
show("preamble", lambda: "".join(matplotlib.rcParams["pgf.preamble"]).replace("\n", ""))
for test in "iterable", "is_numlike", "is_string_like", "is_scalar":
    values = 1, np.float32(1), "r", ["r"], np.ones(2), None
    show(test, lambda: list(map(getattr(cbook, test), values)))  # noqa: B023
show("ishold", lambda: plt.ishold())
# networkx draws with this.
show("axes stack", lambda: [plt.figure()._axstack() is None, plt.gca() is plt.gcf()._axstack()])
