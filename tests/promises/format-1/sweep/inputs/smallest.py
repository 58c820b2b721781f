from controller import Coflow, Policy


class SmallestFirst(Policy):
    """Serve the coflow with the fewest bytes left."""

    def rank(self, coflow: Coflow) -> float:
        return coflow.remaining_bytes
