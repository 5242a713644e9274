// Usage: zoo loop|mixed SECONDS
package main

import (
	"os"
	"strconv"
	"time"
)

func fib(n int) int {
	if n < 2 {
		return n
	}
	return fib(n-1) + fib(n-2)
}

func descend(depth int, work func(int) int) int {
	if depth == 0 {
		return work(27)
	}
	return descend(depth-1, work) + 1
}

func catching(n int) (result int) {
	defer func() { result = recover().(int) + fib(n) }()
	panic(fib(22))
}

func outer(isMixed bool, seconds int) {
	for start := time.Now(); time.Since(start) < time.Duration(seconds)*time.Second; {
		descend(5, fib)
		if isMixed {
			descend(5, catching)
		}
	}
}

func main() {
	isMixed := os.Args[1] == "mixed"
	seconds, _ := strconv.Atoi(os.Args[2])
	if isMixed {
		go outer(true, seconds)
	}
	outer(isMixed, seconds)
}
