// Has a compiled frame, with a method inlined in it, deoptimized while its callee runs for a second.
// Run it with -Xbatch, and keep `spin` from being inlined.
public class Deoptimized {
  static class Base {
    int value() {
      return 1;
    }
  }

  // The compiler assumes that nothing overrides `value`, until this class is loaded.
  static class Derived extends Base {
    int value() {
      return 2;
    }
  }

  static int spin(boolean isLast) throws Exception {
    if (!isLast) return 0;
    Class.forName("Deoptimized$Derived");
    int sum = 0;
    for (long end = System.nanoTime() + 1_000_000_000L; System.nanoTime() < end; ) sum++;
    return sum;
  }

  static int middle(Base base, boolean isLast) throws Exception {
    return spin(isLast) + base.value();
  }

  static int outer(Base base, boolean isLast) throws Exception {
    return middle(base, isLast) + 1;
  }

  public static void main(String[] arguments) throws Exception {
    Base base = new Base();
    for (int i = 0; i < 20_000; i++) outer(base, false);
    outer(base, true);
  }
}
