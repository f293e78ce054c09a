"""`maskmap user`, checked by what each credential then authenticates."""

import pytest

from db.access import users

PASSWORD = "correct horse battery"


@pytest.fixture
def maskmap(empty_engine, create_runner):
    runner = create_runner(empty_engine)
    runner("user", "add", " Desk ", "--role", "analyst", stdin_text=PASSWORD)
    return runner


def sign_in(engine, password):
    with engine.begin() as connection:
        return users.create_session(connection, "desk", password)


def find_user(engine, secret):
    with engine.connect() as connection:
        return users.find_user_by_secret(connection, secret)


def test_add_normalises_the_name_and_rejects_duplicates_and_invalid_input(maskmap):
    assert "already a user" in maskmap("user", "add", "DESK", stdin_text=PASSWORD, expect_failure=True)
    assert "12 characters" in maskmap("user", "add", "other", stdin_text="eleven char", expect_failure=True)
    assert "letters, digits" in maskmap("user", "add", "two words", stdin_text=PASSWORD, expect_failure=True)
    assert maskmap("user", "list").split() == ["analyst", "desk"]


def test_password_change_revokes_the_old_password_sessions_and_token(empty_engine, maskmap):
    cookie = sign_in(empty_engine, PASSWORD)
    assert find_user(empty_engine, cookie) == users.User("desk", "analyst")
    token = maskmap("user", "token", "desk").strip()
    maskmap("user", "password", "desk", stdin_text="another long password\r\n")
    assert find_user(empty_engine, cookie) is None
    assert find_user(empty_engine, token) is None
    assert sign_in(empty_engine, PASSWORD) is None
    assert sign_in(empty_engine, "another long password")


def test_revoke_deletes_the_token_and_sessions_of_one_user_and_keeps_the_password(empty_engine, maskmap):
    cookie = sign_in(empty_engine, PASSWORD)
    with empty_engine.begin() as connection:
        users.add_user(connection, users.User("other", "viewer"), PASSWORD)
        token = users.create_token(connection, "desk")
        other_token = users.create_token(connection, "other")
    maskmap("user", "revoke", "desk")
    assert find_user(empty_engine, cookie) is None
    assert find_user(empty_engine, token) is None
    assert find_user(empty_engine, other_token) == users.User("other", "viewer")
    assert sign_in(empty_engine, PASSWORD)


def test_token_replaces_the_old_one_follows_the_role_and_ends_with_the_user(empty_engine, maskmap):
    old_token, new_token = (maskmap("user", "token", "desk").strip() for _ in range(2))
    maskmap("user", "role", "desk", "admin")
    assert find_user(empty_engine, old_token) is None
    assert find_user(empty_engine, new_token) == users.User("desk", "admin")
    maskmap("user", "remove", "desk")
    assert find_user(empty_engine, new_token) is None
    assert "no user named 'desk'" in maskmap("user", "token", "desk", expect_failure=True)
    with empty_engine.connect() as connection:
        assert users.is_login_required(connection)
