"""A method as a list of kernel launches. Their number does not depend on the frame or the model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparselets.cuda import tables
from sparselets.cuda.device import Address, Gpu, Launch
from sparselets.cuda.tables import TILE
from sparselets.model.types import CHANNELS, PART
from sparselets.pipeline.arrays import round_up
from sparselets.pipeline.bank import Bank, Filters
from sparselets.pipeline.engine import Search
from sparselets.pipeline.proposals import COARSE_FLOOR, Projector, make_proposals

Step = tuple[str, Launch]  # with the stage that its time is charged to

# The int32 counters, which are zero when a frame starts: the candidate list's count and lock, the lengths of the
# shortlist and of the final selection, and the pyramid's progress.
_LIST, _SHORTLISTED, _SELECTED, _PROGRESS = 0, 2, 3, 4


class _Convolver(NamedTuple):
    filters: int
    groups: int
    shared: int
    arguments: tuple[int, ...]


class _Planes(NamedTuple):
    """A buffer of cells or responses, with the tiles that cover its levels."""

    data: Address
    maps: Address
    size: int  # the positions of one plane
    regions: tables.Regions
    tiles: Address
    tile_count: int


class Stages:
    """Holds the model on the device. `steps` adds the tables and buffers of one search."""

    def __init__(self, gpu: Gpu, bank: Bank, method: str) -> None:
        self._gpu, self._bank, self._method = gpu, bank, method
        stars, upload = bank.stars, gpu.upload
        self.record = 8 + round_up(bank.part_count, 8)  # bytes of a result: its key and its moves
        self._components, self._component_count = upload("components", stars.components), len(stars.components)
        self._bias = self._search_bias = upload("bias", stars.bias)
        self._deformation = upload("anchors", stars.anchors), upload("costs", stars.costs)
        self._roots, self._parts = self._filters("roots", stars.roots), self._filters("parts", stars.parts)
        if method == "coarse-to-fine":
            fine, coarse = make_proposals(bank.model)
            self._coarse_channels = len(coarse.projector.scales)
            self._to_fine = self._projector("fine", fine.projector)
            self._to_coarse = self._projector("coarse", coarse.projector)
            self._fine_filters = *self._filters("fine", fine.filters), upload("fine bias", fine.bias.T)
            self._rigid = self._convolver("coarse", coarse.filters, self._coarse_channels)
            self._search_bias = upload("search bias", coarse.bias.T)
            return
        self._rigid = self._convolver("roots", stars.roots)
        if method == "sparselets":
            code = bank.sparselets
            self._basis = self._convolver("basis", code.basis)
            self._terms = upload("terms", code.fractions.astype(np.int32) << 16 | code.atoms)
            self._search_bias = upload("search bias", code.bias)
        elif bank.part_count:
            self._dense_parts = self._convolver("parts", stars.parts)

    def _filters(self, name: str, filters: Filters) -> tuple[Address, Address]:
        return self._gpu.upload(f"{name} table", filters.table), self._gpu.upload(f"{name} weights", filters.weights)

    def _projector(self, name: str, projector: Projector) -> Address:
        rows = projector.weights, projector.scales.view(np.int32), projector.offsets.view(np.int32)
        return self._gpu.upload(f"{name} projector", np.vstack(rows))

    def _convolver(self, name: str, filters: Filters, channels: int = CHANNELS) -> _Convolver:
        groups = tables.group(filters, channels // 16)
        arrays = [self._gpu.upload(f"grouped {name} {field}", array) for field, array in groups._asdict().items()]
        return _Convolver(len(filters.table), len(groups.shapes), groups.shared_bytes, (channels // 16, *arrays))

    def _tiles(self, name: str, regions: tables.Regions, *shape: int) -> tuple[Address, int]:
        tiles = tables.tiles(regions, *shape)
        return self._gpu.upload(f"{name} tiles", tiles), len(tiles)

    def _planes(self, name: str, regions: tables.Regions, position_bytes: int, tile: int = TILE) -> _Planes:
        maps, size = tables.lay_out_maps(regions)
        data, address = self._gpu.buffer(name, position_bytes * size), self._gpu.upload(f"{name} maps", maps)
        return _Planes(data, address, size, regions, *self._tiles(name, regions, tile, tile))

    def _counter(self, index: int) -> Address:
        return Address(self.counters[0] + 4 * index)

    def steps(self, search: Search) -> list[Step]:
        """The first launch lacks its last argument, the frame; so does the last launch, the results."""
        gpu, plan, coarse = self._gpu, search.plan, self._method == "coarse-to-fine"
        self._plan, self._octave, self._levels = plan, plan.levels_per_octave, gpu.upload("levels", plan.levels)
        counter_bytes = 4 * (_PROGRESS + 1 + len(plan.images))
        self.counters = gpu.buffer("counters", counter_bytes), counter_bytes
        self._features = self._planes("features", tables.whole(plan.shapes), CHANNELS, tables.HOG_TILE)
        windows = tables.root_regions(plan, self._bank.stars.components)
        regions = tables.hypothesis_regions(windows) if coarse else windows
        self._scores = self._planes("scores", regions, 2 * self._component_count)
        self._keys = gpu.buffer("keys", 8 * self._component_count * self._scores.size)
        self._selected = gpu.buffer("selected", 8 * max(search.budget, search.shortlist))
        searching = self._coarse_to_fine_steps(search) if coarse else self._dense_steps(search)
        return [*self._feature_steps(), *searching, ("rescoring", self._rescore(search))]

    def _feature_steps(self) -> Iterator[Step]:
        gpu, plan, features = self._gpu, self._plan, self._features
        images, taps = gpu.upload("images", plan.images), gpu.upload("taps", plan.taps)
        pixels, sizes = gpu.buffer("pixels", 2 * plan.pixel_count), plan.images[["height", "width"]].tolist()
        tiles, count = self._tiles("pyramid", tables.whole(sizes), tables.PYRAMID_TILE, tables.PYRAMID_TILE)
        progress = self._counter(_PROGRESS)
        yield "pyramid", Launch("pyramid", (count, 1), (tiles, images, taps, pixels, progress, plan.width))
        arguments = (features.tiles, images, self._levels, features.maps, pixels, features.data)
        yield "HOG", Launch("hog", (features.tile_count, 1), arguments)

    def _dense_steps(self, search: Search) -> Iterator[Step]:
        bank, scores, sparse = self._bank, self._scores, self._method == "sparselets"
        yield "root convolution", self._convolve(self._rigid, self._features, scores)
        if bank.part_count:
            parts = self._planes("responses", tables.part_regions(self._plan), 2 * len(bank.stars.parts.table))
            if sparse:
                basis = parts._replace(data=self._gpu.buffer("basis", 2 * self._basis.filters * parts.size))
                yield "basis convolution", self._convolve(self._basis, self._features, basis)
                yield "reconstruction", self._reconstruct(basis, parts.data)
            else:
                yield "part convolution", self._convolve(self._dense_parts, self._features, parts)
            arguments = (
                *(scores.tiles, self._levels, self._octave, self._components, bank.part_count, *self._deformation),
                *(parts.maps, parts.size, parts.data, scores.maps, scores.size, scores.data),
            )
            grid = scores.tile_count, self._component_count
            yield "distance transform", Launch("distance_transform", grid, arguments)
        yield "scoring", self._find(search.thresholds, peaks=sparse, coarse=False)
        yield "scoring", self._select(_LIST, search.budget, _SELECTED)

    def _coarse_to_fine_steps(self, search: Search) -> Iterator[Step]:
        features, channels = self._features, self._coarse_channels
        fine = self._planes("fine", tables.projected_regions(self._plan, 2), CHANNELS)
        coarse = self._planes("coarse", tables.projected_regions(self._plan, 1), channels)
        arguments: tuple[int, ...] = (
            *(fine.tiles, features.maps, features.data, self._octave, self._to_fine, fine.maps, fine.data),
            *(self._to_coarse, channels, coarse.maps, coarse.data),
        )
        yield "projection", Launch("project", (fine.tile_count, 1), arguments)
        yield "proposals", self._convolve(self._rigid, coarse, self._scores)
        yield "proposals", self._find(np.full(self._component_count, COARSE_FLOOR), peaks=True, coarse=True)
        yield "proposals", self._select(_LIST, search.shortlist, _SHORTLISTED)
        arguments = (
            *(self._selected, self._counter(_SHORTLISTED), self._levels, self._octave, self._components),
            *(fine.maps, fine.data, *self._fine_filters, self._keys),
        )
        yield "refinement", Launch("refine", self._striding(search.shortlist), arguments)
        yield "refinement", self._select(_SHORTLISTED, search.budget, _SELECTED)

    def _striding(self, items: int) -> tuple[int, int]:
        """The grid of a kernel whose blocks stride over a list that only the device knows the length of."""
        return min(items, 8 * self._gpu.multiprocessors), 1

    def _convolve(self, filters: _Convolver, cells: _Planes, out: _Planes) -> Launch:
        arguments = (out.tiles, cells.maps, cells.data, *filters.arguments, out.maps, out.size, out.data)
        return Launch("convolve", (out.tile_count, filters.groups), arguments, filters.shared)

    def _reconstruct(self, basis: _Planes, out: Address) -> Launch:
        code, atoms, room = self._bank.sparselets, self._basis.filters, self._gpu.shared_room("reconstruct")
        (parts, _, active), side, width = code.atoms.shape, code.side, TILE
        while (shared := 2 * tables.COLUMN * atoms * (width + PART - side)) > room and width > 1:
            width //= 2
        tiles, count = self._tiles("sparse", basis.regions, tables.COLUMN + 1 - PART // side, width, side)
        arguments = (tiles, basis.maps, basis.size, basis.data, atoms, side, self._terms, active, parts, width, out)
        return Launch("reconstruct", (count, -(-parts // tables.PARTS_PER_BLOCK)), arguments, shared)

    def _find(self, thresholds: np.ndarray, peaks: bool, coarse: bool) -> Launch:
        scores, count = self._scores, self._component_count
        arguments = (
            *(scores.tiles, self._levels, self._octave, self._components, count, self._search_bias),
            *(self._gpu.upload("thresholds", thresholds.astype(np.int32)), peaks, coarse),
            *(scores.maps, scores.size, scores.data, self._counter(_LIST), self._keys),
        )
        return Launch("find_candidates", (scores.tile_count, -(-count // tables.SCORING_COMPONENTS)), arguments)

    def _select(self, count: int, wanted: int, amount: int) -> Launch:
        """`count` and `amount` are counters."""
        arguments = (self._keys, self._counter(count), wanted, self._selected, self._counter(amount))
        return Launch("select_best", (1, 1), arguments)

    def _rescore(self, search: Search) -> Launch:
        features = self._features
        arguments = (
            *(self._selected, self._counter(_SELECTED), features.maps, features.data, self._octave, self._bias),
            *(*self._roots, self._bank.part_count, *self._parts, *self._deformation, search.rescore, self.record),
        )
        return Launch("rescore", self._striding(search.budget), arguments)
