"""An entry of `evalImgs` fills itself late, and no use of a dict may notice."""

import copy
import json
import pickle

import numpy as np
import pytest

from detmap.coco import COCO, COCOeval
from tests.coco.both import scene


@pytest.fixture
def records():
    truth, results = scene(1)
    truth = COCO(truth)
    run = COCOeval(truth, truth.loadRes(results), "bbox")
    run.evaluate()
    return list(filter(None, run.evalImgs))


USES = {
    "len": len,
    "list": list,
    "dict": dict,
    "repr": repr,
    "format": "{}".format,
    "unpack": lambda record: {**record},
    "keywords": lambda record: (lambda **keywords: keywords)(**record),
    "items": lambda record: list(record.items()),
    "reversed": lambda record: list(reversed(record)),
    "contains": lambda record: "dtIds" in record,
    "get": lambda record: record.get("dtIds"),
    "pop": lambda record: (record.pop("dtIds"), dict(record)),
    "assign": lambda record: (record.update(dtIds=1), record.setdefault("gtIds"), dict(record)),
    "equal": lambda record: (record == {}, {} == record, record != {}),  # noqa: SIM300
    "union": lambda record: ({"dtIds": 1} | record, record | {"dtIds": 1}),
    "copy": lambda record: (record.copy(), dict(copy.copy(record))),
    "deep copy": lambda record: dict(copy.deepcopy(record)),
    "pickle": lambda record: dict(pickle.loads(pickle.dumps(record))),
    "json": lambda record: json.dumps([record], default=np.ndarray.tolist),
    "array": lambda record: np.asarray([record, None, record]).shape,
    "kind": lambda record: (isinstance(record, dict), bool(record)),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_record_acts_as_a_plain_dict(use, records):
    fresh, used = copy.copy(records[0]), copy.copy(records[0])
    plain = {key: used[key] for key in used}
    assert len(plain) == 11

    expected = use(plain)

    np.testing.assert_equal(use(fresh), expected)
    np.testing.assert_equal(use(used), expected)


def test_records_nobody_has_read_travel_light(records):
    unread = len(pickle.dumps(records))

    assert unread < len(pickle.dumps(list(map(dict, records))))
