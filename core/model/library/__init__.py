"""The functions and distributions that a model may call, written in the model language itself.

Both engines compile this text and `trace` runs it, so all three give the same bits. It keeps to
these rules, which let the engines compile it with no checks but its own asserts:

- Floats meet only `+ - * /` and the operations in `primitives`, never the platform's `libm`.
- No whole number passes 64 bits, no index is out of range and no divisor is zero, even for NaN.
- Every loop is short, whatever the arguments.
- A helper named `_far_...` handles rare arguments, so that the common path stays short.

`composed` is the exception: it is ordinary model code, and is checked like a user's.
"""
