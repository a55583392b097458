"""Templates, with all text escaped."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


def render(package: str, template: str, /, **context: object) -> Markup:
    """Fills a template from `package`'s `templates` folder. It may extend `page.html` and import `parts.html`."""
    return Markup(_environment(package).get_template(template).render(context))


@cache
def _environment(package: str) -> Environment:
    return Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
