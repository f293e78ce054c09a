def test_add_overwrites_only_with_replace_and_remove_deletes_one_policy(engine, create_runner):
    maskmap = create_runner(engine)
    maskmap("policy", "add", "Leaflets", "--from", "2020-07-01")
    maskmap("policy", "add", "Leaflets", "--from", "2020-08-01")
    changed_policy = ["policy", "add", "Leaflets", "--from", "2020-07-01", "--line", "0116"]
    assert "--replace" in maskmap(*changed_policy, expect_failure=True)
    maskmap(*changed_policy, "--replace")

    assert "2 policies are named 'Leaflets'" in maskmap("policy", "remove", "Leaflets", expect_failure=True)
    maskmap("policy", "remove", "Leaflets", "--from", "2020-08-01")
    assert maskmap("policy", "list") == "2020-07-01 to now  Leaflets (0116)\n"
