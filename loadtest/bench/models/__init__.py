"""Five models, as a user would write them for jointrank and as one would for each peer.

Every model has one input, `stress`, which events move between 0.5 and 1.5. Every measure has one
condition, that it is over its line. A peer goes from `stress` to a truth value for each condition
and path, and leaves them where it computed them. It draws single-precision numbers from its own
generator and keeps the rest in doubles, so its shares are checked, and not its bits.
"""
