"""`ringlet.jax.plan`: trace, rules, fusion, graph, solver and execution, in that order."""
