from collections.abc import Iterator

import pytest
import sigla


@pytest.fixture
def db() -> Iterator[sigla.Connection]:
    with sigla.connect(threads=2) as connection:
        yield connection
