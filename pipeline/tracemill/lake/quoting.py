"""Put text into SQL as text."""


def sql_text(text: str) -> str:
    """Quote text as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"
