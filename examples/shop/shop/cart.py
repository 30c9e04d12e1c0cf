def total(lines: list[tuple[int, int]], percent_off: int = 0) -> int:
    return sum(cents * quantity for cents, quantity in lines) * (100 - percent_off) // 100
