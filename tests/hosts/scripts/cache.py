"""Say whether this process of a job would use the compilation cache."""

import json

import jax

print(json.dumps({"caches": jax.config.jax_enable_compilation_cache}))
