// Spends its time unwinding: each exception leaves four frames, and none of them returns.
public class Throws {
  static final RuntimeException FAILURE = new RuntimeException();

  static int descend(int depth) {
    if (depth == 0) throw FAILURE;
    return descend(depth - 1) + 1;
  }

  public static void main(String[] arguments) {
    int caught = 0;
    while (caught < Integer.parseInt(arguments[0])) {
      try {
        descend(3);
      } catch (RuntimeException e) {
        caught++;
      }
    }
  }
}
