"""AutoGraph."""

_BOTH = "tf.autograph tf.compat.v2.autograph"
_EXPERIMENTAL = "tf.autograph.experimental tf.compat.v2.autograph.experimental"
_OLD = "tf.contrib.autograph tf.python.autograph"
_INNER = "tf.python.autograph"

NAMES = {
    "autograph.api": {
        "tf.autograph": "to_code to_graph",
        f"tf.compat.v2.autograph {_OLD} {_INNER}.impl.api": """
            to_code=to_code_v2 to_graph=to_graph_v2
        """,
        _BOTH: "trace",
        f"{_OLD} {_INNER}.impl.api": "convert converted_call",
        f"{_EXPERIMENTAL} {_OLD} {_INNER}.impl.api": "do_not_convert",
        f"{_EXPERIMENTAL} {_OLD} {_INNER}.lang.directives": "set_loop_options",
        f"{_OLD} {_INNER}.lang.directives": "set_element_type",
    },
    "autograph.lists": {_OLD: "stack"},
    "autograph.options": {
        _BOTH: "set_verbosity",
        f"{_EXPERIMENTAL} {_OLD} {_INNER}.core.converter": "Feature",
        f"{_OLD} {_INNER}.core.converter": "ConversionOptions",
        f"{_OLD} {_INNER}.impl.api": "AutoGraphError",
        f"{_INNER}.impl.api": "ConversionError",
    },
}
