# Usage: zoo.jl loop|mixed SECONDS
fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)

descend(depth, work::F) where {F} = depth == 0 ? work(27) : descend(depth - 1, work) + 1

compare(a::Cint, b::Cint)::Cint = fib(16) * (a - b)

function sorting(n)
    callback = @cfunction(compare, Cint, (Ref{Cint}, Ref{Cint}))
    ccall(:qsort, Cvoid, (Ptr{Cint}, Csize_t, Csize_t, Ptr{Cvoid}), zeros(Cint, n), n, 4, callback)
    n
end

thrower(depth) = depth == 0 ? error(string(fib(22))) : thrower(depth - 1) + 1

function catching(n)
    try
        thrower(4)
    catch
        n
    end
end

@noinline function outer(is_mixed, seconds)
    sum = 0
    deadline = time() + seconds
    while time() < deadline
        sum += descend(5, fib)
        if is_mixed
            sum += descend(5, sorting) + descend(5, catching)
        end
    end
    sum
end

const IS_MIXED = ARGS[1] == "mixed"
const SECONDS = parse(Int, ARGS[2])
worker = IS_MIXED ? Threads.@spawn(outer(true, SECONDS)) : nothing
println(outer(IS_MIXED, SECONDS))
IS_MIXED && wait(worker)
