<?php
// Usage: zoo.php loop|mixed SECONDS
function fib(int $n): int {
    return $n < 2 ? $n : fib($n - 1) + fib($n - 2);
}

function descend(int $depth, callable $work): int {
    return $depth === 0 ? $work(24) : descend($depth - 1, $work) + 1;
}

function sorting(int $n): int {
    $numbers = array_map(fn($i) => $i * 7 % $n, range(1, $n));
    usort($numbers, fn($a, $b) => fib(14) * ($a - $b));
    return $numbers[0];
}

function thrower(int $depth): int {
    return $depth === 0 ? throw new Exception((string) fib(20)) : thrower($depth - 1) + 1;
}

function catching(int $n): int {
    try {
        return thrower(4);
    } catch (Exception) {
        return $n;
    }
}

function outer(bool $isMixed, int $seconds): void {
    for ($deadline = microtime(true) + $seconds; microtime(true) < $deadline;) {
        descend(5, 'fib');
        if ($isMixed) descend(5, fn($n) => sorting($n) + catching($n));
    }
}

outer($argv[1] === 'mixed', (int) $argv[2]);
