"""Rows for the ops with which optimizers change a variable and its slots."""

import numpy as np
from sweep_inputs import INF, NAN, Data, Held, long, no_indices, of, other, plain, positive
from sweep_trials import COMPLEX, FLOATS, Table
from sweep_variables import crossed

ROWS = Table()

SCALARS = {
    "lr": 0.25,
    "rho": 0.75,
    "momentum": 0.5,
    "epsilon": 0.125,
    "beta1": 0.75,
    "beta2": 0.875,
    "beta1_power": 0.5,
    "beta2_power": 0.625,
    "alpha": 1.5,
    "sign_decay": 0.5,
    "l1": 0.375,
    "l2": 0.5,
    "l2_shrinkage": 0.25,
    "lr_power": -0.5,
    "step": 3,
}
ADAM = "beta1_power beta2_power lr beta1 beta2 epsilon grad"
# The inputs after the variable. A `sum` is a slot of either sign, and `squares` a positive one.
UPDATES = {
    "GradientDescent": "lr grad",
    "Momentum": "sum lr grad momentum",
    "KerasMomentum": "sum lr grad momentum",
    "Adagrad": "squares lr grad",
    "AdagradV2": "squares lr epsilon grad",
    "AdagradDA": "sum squares grad lr l1 l2 step",
    "Adadelta": "squares squares lr rho epsilon grad",
    "RMSProp": "squares sum lr rho momentum epsilon grad",
    "CenteredRMSProp": "mean squares sum lr rho momentum epsilon grad",
    "Adam": f"sum squares {ADAM}",
    "AdamWithAmsgrad": f"sum squares peak {ADAM}",
    "AdaMax": "sum squares beta1_power lr beta1 beta2 epsilon grad",
    "AddSign": "sum lr alpha sign_decay beta1 grad",
    "PowerSign": "sum lr alpha sign_decay beta1 grad",
    "ProximalGradientDescent": "lr l1 l2 grad",
    "ProximalAdagrad": "squares lr l1 l2 grad",
    "Ftrl": "squares sum grad lr l1 l2 lr_power",
    "FtrlV2": "squares sum grad lr l1 l2 l2_shrinkage lr_power",
}
ONLY_DENSE = {"GradientDescent", "Adam", "AdamWithAmsgrad", "AdaMax", "AddSign", "PowerSign"}
ONLY_RESOURCE = {"KerasMomentum", "AdamWithAmsgrad"}
FLAGS = dict.fromkeys(["Momentum", "KerasMomentum", "Adam"], {"use_nesterov": True})  # noqa: RUF024
FLAGS.update(dict.fromkeys(["Adagrad", "AdagradV2"], {"update_slots": False}))  # noqa: RUF024

SLOTS = {"var": plain, "sum": other, "squares": positive, "peak": of([1, 3, 0.5])}
SLOTS["mean"] = of([0.25, -0.5, 0, 0.125, 0.5])
# Every pair of an awkward gradient and an awkward state.
STATES, GRADIENTS = crossed(
    Data("states", [0, 2, INF, NAN], [0]), Data("gradients", [0, 0.5, -3, INF, -INF, NAN], [0])
)


def add(name, shape, indices=None, grad=None, dtypes="float32", resource=None, flags=(), **given):
    """Add a row of the dense op, or with `indices` the sparse one, in one form or both."""
    is_sparse = indices is not None
    if is_sparse and name in ONLY_DENSE:
        return
    inputs = []
    for role in ["var", *UPDATES[name].split()]:
        if role == "grad":
            inputs += [grad or other(*(np.shape(indices) + shape[1:] if is_sparse else shape))]
            inputs += [indices] if is_sparse else []
        elif role in SLOTS:
            value = given.get(role, SLOTS[role])
            inputs.append(value if isinstance(value, Held) else Held(value(*shape)))
        else:
            value = given.get(role, SCALARS[role])
            inputs.append(long(value) if role == "step" else of(value))
    forms = ["", "Resource"] if resource is None else ["Resource" * resource]
    for form in ["Resource"] if name in ONLY_RESOURCE else forms:
        op_type = f"{form}{'Sparse' * is_sparse}Apply{name}"
        ROWS.every(op_type, *inputs, dtypes=dtypes, gradient=None, **dict(flags))


for name, roles in UPDATES.items():
    roles = set(roles.split())
    add(name, (2, 3), dtypes=FLOATS + COMPLEX + "int32")
    add(name, (4, 2), [2, 0, 2, 2], dtypes=FLOATS + COMPLEX + "int32")
    # The two forms share a kernel in TensorFlow too, so the rest take turns.
    add(name, (), resource=False)
    add(name, (0, 2), resource=True)
    add(name, (4,), long([3, 1, 3]), resource=False)
    for indices in (no_indices(), [0, 4], [-1]):
        add(name, (4, 2), indices, resource=len(indices) != 1)
    zeros = dict.fromkeys(SLOTS, of(0))
    for shape, indices in [((24,), None), ((24,), np.arange(24)), ((2, 12), [0, 1])]:
        awkward = {"grad": GRADIENTS(*shape), "dtypes": "float64", "resource": False}
        add(name, shape, indices, **awkward, **dict.fromkeys(roles & set(SLOTS), STATES))
        add(name, shape, indices, **awkward, var=STATES)
    for shape, indices in [((2, 8), None), ((2, 8), [1, 0])]:
        add(name, shape, indices, of([0, 0.5, -1])(*shape), resource=True, **zeros)
        if name in FLAGS:
            add(name, shape, indices, flags=FLAGS[name])
        for role in sorted(roles & {"lr", "l1", "l2", "l2_shrinkage", "lr_power"}):
            if "l1" in roles:
                for value in (0, -0.25, 1) if role == "lr_power" else (0, -1):
                    add(name, shape, indices, resource=False, **{role: value})

# Every update checks its inputs alike.
UNSET = Held(plain(2, 3), initialized=False)
add("Momentum", (2, 0), [1])
add("AdagradDA", (2, 3), step=0)
add("Ftrl", (2, 3), None, of([0, 1])(2, 3), squares=of(0), sum=of(0), l1=0, l2=0)
for name in ("Momentum", "Adam", "Ftrl"):
    for indices in (None, [0, 1]):
        add(name, (2, 3), indices, other(2, 2))
        add(name, (2, 3), indices, other(3, 3))
        add(name, (2, 3), indices, other(2, 1))
        add(name, (2, 3), indices, lr=[0.25, 0.5])
        add(name, (2, 3), indices, sum=Held(other(2, 1)))
        add(name, (2, 3), indices, sum=Held(other(3, 3)))
        add(name, (2, 3), indices, resource=False, sum=UNSET)
        add(name, (2, 3), indices, resource=False, var=UNSET)
    add(name, (2, 3), no_indices(), resource=False, var=UNSET)
    add(name, (2, 3), no_indices(), other(0, 2))
    add(name, (2, 3), long([2**32]))
    add(name, (2, 3), [[0]], other(1, 3))
    add(name, (0, 3), no_indices())
    add(name, (0, 3), [0])
    add(name, (), [0], other(1))
