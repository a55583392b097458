"""How well a schedule served its scenario. It reads only the two, so it judges a live replay as it does a model's."""

from fairtime.simulator.figures.assessment import Assessment, assess, figures

__all__ = ["Assessment", "assess", "figures"]
