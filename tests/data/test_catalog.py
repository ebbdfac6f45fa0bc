import pickle

import numpy as np
import pytest

from detmap.data import catalog as catalog_module
from detmap.data.catalog import AMBIGUOUS, UNKNOWN, Catalog


@pytest.mark.parametrize("offset", [0, -(2**63) + 20, 2**63 - 20, 2**80])
@pytest.mark.parametrize("spell", [int, str])
@pytest.mark.parametrize("seed", range(3))
def test_ids_are_found_and_ordered_whatever_their_size_and_spelling(seed, spell, offset):
    rng = np.random.default_rng(seed)
    ids = [offset + number for number in rng.integers(-15, 15, 20).tolist()]
    wanted = [offset + number for number in rng.permutation(np.arange(-20, 20)).tolist()]
    indices = [[index for index, key in enumerate(ids) if key == query] for query in wanted]
    expected = [AMBIGUOUS if len(each) > 1 else min(each, default=UNKNOWN) for each in indices]
    catalog = Catalog(ids)
    assert catalog.find_ids(list(map(spell, wanted))).tolist() == expected
    assert catalog.take(catalog.order_by_id()).ids == sorted(ids)
    assert catalog.sorted_ids() == sorted(set(ids))


@pytest.mark.parametrize("has_repeats", [False, True])
@pytest.mark.parametrize(
    ("lowest", "highest"),
    [(-300, 900), (-7, 2**32 - 8), (-7, 2**32 - 7), (2**63 - 2000, 2**63 - 1), (-(2**63), 2**63 - 1)],
)
def test_many_ids_are_found_as_a_dict_finds_them(lowest, highest, has_repeats):
    """Ids that span less than 2**32 are sorted in another way than the rest."""
    rng = np.random.default_rng(0)
    ids = list({lowest, highest, *rng.integers(lowest, highest, catalog_module._FEW_IDS).tolist()})
    ids += [lowest, highest, *ids[:20]] if has_repeats else []
    rng.shuffle(ids)
    wanted = [*ids[::-1], *rng.integers(lowest, highest, 200).tolist(), -(2**63), 2**63 - 1]
    index_of = {key: AMBIGUOUS if ids.count(key) > 1 else index for index, key in enumerate(ids)}
    catalog = Catalog(ids)

    assert catalog.find_ids(wanted).tolist() == [index_of.get(key, UNKNOWN) for key in wanted]
    assert catalog.order_by_id().tolist() == sorted(range(len(ids)), key=ids.__getitem__)
    assert catalog.has_repeated_ids() == has_repeats


def test_taken_names_behave_as_a_list_and_are_pickled_without_the_others():
    indices = np.array([2, 0, 3], np.int32)
    taken = Catalog([1, 2, 3, 4], ["a", "left out", "c", "d"]).take(indices)
    indices[:] = 1

    assert taken == Catalog([3, 1, 4], ["c", "a", "d"])
    assert (len(taken.names), taken.names[-1], taken.names[:2]) == (3, "d", ["c", "a"])
    assert list(taken.take([1, 0]).names) == ["a", "c"]
    assert b"left out" not in pickle.dumps(taken)
    assert pickle.loads(pickle.dumps(taken)) == taken
