// Usage: Zoo loop|mixed SECONDS
import java.util.function.IntUnaryOperator;

public class Zoo {
  static int fib(int n) {
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
  }

  static int descend(int depth, IntUnaryOperator work) {
    return depth == 0 ? work.applyAsInt(27) : descend(depth - 1, work) + 1;
  }

  // The VM runs a class's initializer from its own C++ code.
  static class Initialized {
    static final int VALUE = outer(false, 1);
  }

  static int thrower(int depth) {
    if (depth == 0) throw new IllegalStateException(String.valueOf(fib(22)));
    return thrower(depth - 1) + 1;
  }

  static int catching(int n) {
    try {
      return thrower(4);
    } catch (IllegalStateException e) {
      return n;
    }
  }

  static int outer(boolean isMixed, int seconds) {
    int sum = 0;
    for (long end = System.nanoTime() + seconds * 1_000_000_000L; System.nanoTime() < end; ) {
      sum += descend(5, Zoo::fib);
      if (isMixed) sum += descend(5, Zoo::catching);
    }
    return sum;
  }

  public static void main(String[] arguments) {
    boolean isMixed = arguments[0].equals("mixed");
    int seconds = Integer.parseInt(arguments[1]);
    if (isMixed) new Thread(() -> outer(true, seconds)).start();
    outer(isMixed, isMixed ? seconds - 1 : seconds);
    if (isMixed) System.out.println(Initialized.VALUE);
  }
}
