"""What a capable user would write instead of jointrank, for boards shaped like `servers`.

Each module holds a `Peer`. Its work is less than a scan's: it goes from event bytes to one truth
value per condition and path, and leaves those where it computed them.
"""

from typing import Any, NamedTuple, Protocol


class Peer(Protocol):
    def truths(self, event: bytes) -> Any:
        """[condition, path] after this event, complete when the call returns."""


class Listing(NamedTuple):
    place: str  # module:class
    packages: tuple[str, ...]  # whose versions label its row
    imports: tuple[str, ...]  # without one of these it is skipped
    is_general: bool = False  # it takes a board's document, and `basketball` too


PEERS = {
    "jax": Listing("with_jax:JaxPeer", ("jax",), ("jax",)),
    "cupy": Listing("with_arrays:ArrayPeer", ("cupy-cuda12x", "cupy-cuda13x"), ("cupy",)),
    "numba-cuda": Listing("with_numba:NumbaPeer", ("numba-cuda",), ("numba_cuda",)),
    "eagle": Listing("with_eagle:EaglePeer", ("raptor-eagle", "raptor-hawk"), ("eagle", "hawk")),
    "cuda": Listing("with_cuda:CudaPeer", (), ("cupy",), is_general=True),
}
