# Usage: zoo.rb loop|mixed SECONDS
def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)

def descend(depth, &work) = depth.zero? ? work.call(24) : descend(depth - 1, &work) + 1

def sorting(n) = (0...n).map { |i| i * 7 % n }.sort { |a, b| fib(14) * (a - b) }.first

def thrower(depth) = depth.zero? ? raise(fib(20).to_s) : thrower(depth - 1) + 1

def catching(n)
  thrower(4)
rescue RuntimeError
  n
end

def outer(mixed, seconds)
  deadline = Time.now + seconds
  while Time.now < deadline
    descend(5) { |n| fib(n) }
    descend(5) { |n| sorting(n) + catching(n) } if mixed
  end
end

mixed = ARGV[0] == 'mixed'
worker = Thread.new { outer(true, ARGV[1].to_i) } if mixed
outer(mixed, ARGV[1].to_i)
worker&.join
