"""Each stage's buffer on the device against the CPU stage, bit for bit."""

from contextlib import closing

import numpy as np
import pytest
from scenes import photo, run, search_for

from sparselets.cpu.engine import CpuEngine
from sparselets.cuda import tables
from sparselets.cuda.engine import CudaEngine
from sparselets.pipeline.bank import SCORE_UNIT, Bank

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("either_order")]


def search_on_both(bank, method, image, search, *names):
    """The CPU engine after the frame, and the bytes of the device's buffers."""
    with CudaEngine(bank, method) as engine, closing(CpuEngine(bank, method, threads=1)) as reference:
        assert run(engine, image, search) == run(reference, image, search)
        return reference, *(engine.with_gpu(lambda gpu, name=name: gpu.download(name)) for name in names)


def by_level(values, regions, planes=1, channels=1):
    """{level: (planes, rows, columns, channels)} over each level's region."""
    maps, size = tables.lay_out_maps(regions)
    values = values[: planes * size * channels].reshape(planes, size, channels)
    return {
        level: values[:, origin + np.add.outer(np.arange(top, bottom) * stride, np.arange(left, right))]
        for level, (top, left, bottom, right, origin, stride) in enumerate(maps.tolist())
        if level in regions
    }


@pytest.mark.parametrize(("shape", "scale"), [((131, 173), 1.0), ((40, 257), 1.0), ((301, 199), 0.31), ((37, 53), 2.3)])
def test_pyramid_and_hog(full_model, shape, scale):
    bank, image = Bank(full_model.select(["car"])), photo(*shape)
    search = search_for(bank, image, octave=3, scale=scale, budget=4)
    reference, pixels, cells = search_on_both(bank, "coarse-to-fine", image, search, "pixels", "features")
    for height, width, start, stride in search.plan.images[["height", "width", "start", "stride"]].tolist():
        found, expected = (
            each[start : start + 3 * height * stride].reshape(-1, stride)[:, :width]
            for each in (pixels.view(np.int16), reference.features.pixels)
        )
        np.testing.assert_array_equal(found, expected)
    for level, found in by_level(cells, tables.whole(search.plan.shapes), channels=32).items():
        np.testing.assert_array_equal(found[0], reference.features.level(level))


@pytest.mark.parametrize("method", ["exact", "sparselets"])
def test_part_responses_and_scores(small_model, method):
    bank, image = Bank(small_model), photo(107, 141)
    search, components, parts = search_for(bank, image, budget=4), bank.stars.components, bank.part_count
    reference, responses, scores = search_on_both(bank, method, image, search, "responses", "scores")
    plan, dense = search.plan, reference._find
    responses = by_level(responses.view(np.int16), tables.part_regions(plan), parts * len(components))
    for level, found in responses.items():
        for component in range(len(components)):
            own = found[component * parts : (component + 1) * parts, 5:, 5:, 0]
            np.testing.assert_array_equal(own / SCORE_UNIT, dense.part_responses(level, component))
    regions, bias = tables.root_regions(plan, components), (bank.sparselets if method != "exact" else bank.stars).bias
    for level, found in by_level(scores.view(np.int16), regions, len(components)).items():
        for component, y, x, expected in dense.score_maps(level):
            own = found[component, y - regions[level].top :, x - regions[level].left :, 0]
            own = own[: expected.shape[0], : expected.shape[1]] + bias[component, int(level >= 4)]
            np.testing.assert_array_equal(own / SCORE_UNIT, expected)


def test_projection(small_model):
    bank, image = Bank(small_model), photo(149, 171)
    search = search_for(bank, image, budget=4)
    reference, fine, coarse = search_on_both(bank, "coarse-to-fine", image, search, "fine", "coarse")
    planes, channels = reference._find._planes, len(small_model.coarse_projection.offsets)
    for found, side, words, grids in (
        (fine, 2, reference._find._fine_words.reshape(-1, 8), reference._find._fine_grids),
        (coarse, 1, planes.words.T.reshape(-1, channels // 4), planes.grids),
    ):
        regions = tables.projected_regions(search.plan, side)
        for level, cells in by_level(found.view(np.int32), regions, channels=words.shape[1]).items():
            (top, left, bottom, right), (_, _, origin, stride) = regions[level], grids[level - 2].tolist()
            expected = words[origin + np.add.outer(np.arange(top, bottom) * stride, np.arange(left, right))]
            np.testing.assert_array_equal(cells[0], expected)
