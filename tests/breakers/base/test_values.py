from recloser.breakers.base.budget import Cost


def test_but_gives_what_pydantics_own_copy_does_and_leaves_the_original():
    cost = Cost(usd=1.0)
    changed, copied = cost.but(tokens=5), cost.model_copy(update={"tokens": 5})
    assert (changed, hash(changed)) == (copied, hash(copied))
    assert changed.__getstate__() == copied.__getstate__()
    assert (cost.tokens, cost.model_fields_set) == (0, {"usd"})
