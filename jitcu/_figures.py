"""Makes matplotlib figures, and explains a missing matplotlib."""

import functools
import io
from typing import Any


def new_figure(inches: tuple[float, float], dpi: float = 100) -> Any:
    """Makes a figure without pyplot, so that it opens no window and is not kept alive."""
    try:
        import matplotlib.figure
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "A picture needs matplotlib. Run `pip install matplotlib`.", name=error.name
        ) from error
    figure = matplotlib.figure.Figure(inches, dpi=dpi, layout="constrained")
    figure._repr_png_ = functools.partial(_png, figure)  # so that a notebook shows it
    return figure


def _png(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=figure.dpi)
    return image.getvalue()
