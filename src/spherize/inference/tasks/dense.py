"""What the tasks that give a map share."""

from dataclasses import replace

from spherize.io.maps.map import Map


def like_source(map: Map, source: Map) -> Map:
    """`map` in the pixels of `source`'s file, which may be tilted, or a part of the sphere."""
    if source.image_size is None:
        return replace(map.on(source.grid), cards=source.cards)
    coverage, levelling = source.coverage, source.coverage.levelling
    whole = map.on(coverage.canvas(*source.image_size)[0], None if levelling is None else levelling.T)
    return replace(
        whole, values=coverage.cut(whole.values, *source.image_size), image_size=source.image_size
    )
