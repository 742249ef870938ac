"""Numerical engines: arrays in, arrays out.

The penalised engine is `engine.minimise`. It takes a smooth problem (`quadratic`, or `newton` with one
of `losses`) and a `Penalty`, and every step goes through the kernel in `descent`.
"""
