import gc

import pytest

from silr_rl.runtime.collector import collector_paused


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_the_collector_is_left_as_it_was_found_even_after_an_error(switch):
    switch()
    try:
        with pytest.raises(KeyError), collector_paused():
            raise KeyError(during := gc.isenabled())
        assert (during, gc.isenabled()) == (False, switch is gc.enable)
    finally:
        gc.enable()
