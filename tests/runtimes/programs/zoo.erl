% Usage: erl -noshell -run zoo main loop|mixed SECONDS
-module(zoo).
-export([main/1]).

fib(N) when N < 2 -> N;
fib(N) -> fib(N - 1) + fib(N - 2).

descend(0, Work) -> Work(27) + 1;
descend(Depth, Work) -> descend(Depth - 1, Work) + 1.

compare(A, B) -> fib(16) * (A - B) =< 0.

sorting(N) -> hd(lists:sort(fun compare/2, [I * 7 rem N || I <- lists:seq(1, N)])).

thrower(0) -> throw(fib(22));
thrower(Depth) -> thrower(Depth - 1) + 1.

catching(N) ->
    try thrower(4) catch throw:_ -> N end.

outer(Mode, Deadline, Sum) ->
    More = case Mode of
               "mixed" -> descend(5, fun sorting/1) + descend(5, fun catching/1);
               "loop" -> 0
           end,
    Total = Sum + More + descend(5, fun fib/1),
    case erlang:monotonic_time(millisecond) < Deadline of
        true -> outer(Mode, Deadline, Total);
        false -> Total
    end.

main([Mode, Seconds]) ->
    Deadline = erlang:monotonic_time(millisecond) + 1000 * list_to_integer(Seconds),
    Mode =:= "mixed" andalso spawn(fun() -> outer(Mode, Deadline, 0) + 1 end),
    outer(Mode, Deadline, 0),
    halt().
