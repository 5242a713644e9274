// Usage: zoo loop|mixed SECONDS
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Zoo {
  delegate int Compare(IntPtr a, IntPtr b);
  [DllImport("libc")]
  static extern void qsort(int[] numbers, nint count, nint size, Compare compare);

  static int fib(int n) => n < 2 ? n : fib(n - 1) + fib(n - 2);

  static int descend(int depth, Func<int, int> work) =>
      depth == 0 ? work(27) : descend(depth - 1, work) + 1;

  static int compare(IntPtr a, IntPtr b) => fib(16) * (Marshal.ReadInt32(a) - Marshal.ReadInt32(b));

  static int sorting(int n) {
    qsort(new int[n], n, sizeof(int), compare);
    return n;
  }

  static int thrower(int depth) =>
      depth == 0 ? throw new InvalidOperationException($"{fib(22)}") : thrower(depth - 1) + 1;

  static int catching(int n) {
    try {
      return thrower(4);
    } catch (InvalidOperationException) {
      return n;
    }
  }

  [MethodImpl(MethodImplOptions.NoInlining)]
  static int outer(bool isMixed, int seconds) {
    int sum = 0;
    for (var watch = Stopwatch.StartNew(); watch.Elapsed.TotalSeconds < seconds;) {
      sum += descend(5, fib);
      if (isMixed) sum += descend(5, sorting) + descend(5, catching);
    }
    return sum;
  }

  static void Main(string[] arguments) {
    bool isMixed = arguments[0] == "mixed";
    int seconds = int.Parse(arguments[1]);
    if (isMixed) new Thread(() => outer(true, seconds)).Start();
    outer(isMixed, seconds);
  }
}
