"""`tensorflow.python.tools.inspect_checkpoint`."""

from __future__ import annotations

import math
import re
from typing import Any

from jflow.formats.checkpoints import store
from jflow.graph import errors


def print_tensors_in_checkpoint_file(
    file_name: Any,
    tensor_name: str | None,
    all_tensors: bool,
    all_tensor_names: bool = False,
    count_exclude_pattern: str = "",
) -> None:
    """Print one tensor, all of them, or their names and shapes. Errors are printed too."""
    try:
        reader = store.open_checkpoint(file_name)
        shapes = reader.get_variable_to_shape_map()
        if all_tensors or all_tensor_names or tensor_name:
            for name in shapes if all_tensors or all_tensor_names else [str(tensor_name)]:
                print("tensor_name: ", name)
                if all_tensors or not all_tensor_names:
                    print(reader.get_tensor(name))
        else:
            print(reader.debug_string().decode())
    except errors.OpError as error:
        print(error)
        return
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    if pattern := count_exclude_pattern:
        excluded = [sizes.pop(name) for name in shapes if re.search(pattern, name)]
        print(
            f"# Excluding {len(excluded)} tensors ({sum(excluded)} params) that match {pattern} "
            "when counting."
        )
    print(f"# Total number of params: {sum(sizes.values())}")
