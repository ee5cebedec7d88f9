"""Finding a <select>'s options."""

from playwright.async_api import Locator

# Playwright takes the first option whose value or label fits, which is the wrong one if values count
# from 0 and labels from 1.
PLACES = """(select, [wanted, byLabel]) => select.options && wanted.map(text => {
    const fold = words => words.replace(/\\s+/g, ' ').trim().toLowerCase();
    const options = [...select.options];
    const labelled = byLabel ? options.findIndex(option => fold(option.label) === fold(text)) : -1;
    return labelled >= 0 ? labelled : options.findIndex(option => option.value === text);
})"""


async def places_of(select: Locator, wanted: list[str], *, by_label: bool) -> list[int] | None:
    """Each wanted option's index, or -1. None if the element is no <select>."""
    places: list[int] | None = await select.evaluate(PLACES, [wanted, by_label])
    return places
