"""The front end: a partial evaluator that turns a model's syntax tree into the typed core.

It walks the text as Python would run it. What is known beforehand, such as constants, strings,
functions and the shapes of containers, stays in the compiler. What depends on an input or a draw
becomes a step. Helpers are inlined, and nothing of the text is ever executed.

A walk starts from the best case: a list never changes, a name keeps its kind through a loop. When
it meets a case that is worse, it notes a fact, and the text is walked again until none is new.
"""
