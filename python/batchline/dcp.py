"""A loader in torch's distributed checkpoint, for a resume on any number of ranks."""

import json
from collections.abc import Mapping

from batchline import _checks
from batchline._loader import Loader


class Position:
    """Stands for the loader in the dict of `dcp.save` and `dcp.load`, which all of the loader's ranks must call.

    A load reads only the keys that the new run asks for, and that run does not know how many ranks the old one had.
    So this holds the positions of all ranks under one key.
    """

    def __init__(self, loader: Loader) -> None:
        if not isinstance(loader, Loader):
            raise _checks.wrong_type("loader", "what a pipeline's `loader()` gives", loader)
        self._loader = loader

    def state_dict(self) -> dict[str, str]:
        """The same state on every rank. It is a collective."""
        return {"position": json.dumps(self._loader.state_dict(gather=True))}

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        self._loader.load_state_dict(json.loads(state["position"]))
