"""The exceptions that commands show as a message instead of a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and, where there is one, the fix."""


class LostRank(UserError):
    """Any rank may report it, because the one that speaks for the others may be the one that is lost."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def headline(error: BaseException) -> str:
    """The first line of a library's exception, to quote in a message."""
    return str(error).strip().partition("\n")[0]
