// Usage: Paths SECONDS LIBRARY [reload|virtual]
// Goes down one random path of calls after another, works at the bottom of each, and prints a line
// "FROM TO FRAME..." for it. The times are in microseconds since 1970. The frames, root first, are
// the VM's own account of the stack. LIBRARY is paths_jni.c, compiled. With `reload`, it
// keeps replacing its code by a new copy. With `virtual`, it runs on a virtual thread that yields.
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.net.URL;
import java.net.URLClassLoader;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.IntUnaryOperator;

public class Paths {
  public static native int throughC(IntUnaryOperator next, int depth);

  // The frames of this class are left out of the comparison, so any function may call it.
  public static class Log {
    static class Visit {
      String frames;
      long from;
      long to;
    }

    private static final Random RANDOM = new Random(1);
    private static final List<Visit> VISITS = new ArrayList<>();
    private static Visit visit;
    private static String mode;

    public static int pick(int bound) {
      return RANDOM.nextInt(bound);
    }

    static long now() {
      Instant now = Instant.now();
      return now.getEpochSecond() * 1_000_000 + now.getNano() / 1000;
    }

    public static void begin() {
      if (mode.equals("virtual")) Thread.yield();
      StringBuilder frames = new StringBuilder();
      for (StackTraceElement frame : new Throwable().getStackTrace()) {
        String type = frame.getClassName();
        if (!type.startsWith("Paths") || type.startsWith("Paths$Log")) continue;
        frames.insert(0, " " + type + "." + frame.getMethodName() + ":" + Math.max(frame.getLineNumber(), 0));
      }
      VISITS.add(visit = new Visit());
      visit.frames = frames.toString();
      visit.from = now();
    }

    public static void end() {
      visit.to = now();
    }

    // A new copy of the class starts in the interpreter and goes through every tier again. The old
    // copies are unloaded, so that their addresses are reused.
    static IntUnaryOperator loadWalker() throws Exception {
      URL[] here = {Paths.class.getProtectionDomain().getCodeSource().getLocation()};
      ClassLoader loader =
          new URLClassLoader(here, Paths.class.getClassLoader()) {
            @Override
            protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
              if (!name.startsWith("Paths$Walker")) return super.loadClass(name, resolve);
              Class<?> loaded = findLoadedClass(name);
              return loaded != null ? loaded : findClass(name);
            }
          };
      System.gc();
      return (IntUnaryOperator) loader.loadClass("Paths$Walker").getConstructor().newInstance();
    }

    static Object run(double seconds) throws Exception {
      IntUnaryOperator walker = loadWalker();
      long end = now() + (long) (seconds * 1e6);
      for (int turn = 1; now() < end; turn++) {
        if (turn % 1500 == 0 && mode.equals("reload")) walker = loadWalker();
        walker.applyAsInt(1 + pick(8));
      }
      StringBuilder text = new StringBuilder();
      for (Visit each : VISITS) text.append(each.from + " " + each.to + each.frames + "\n");
      System.out.print(text);
      return null;
    }

    static void start(String[] arguments) throws Exception {
      System.load(arguments[1]);
      mode = arguments.length > 2 ? arguments[2] : "";
      ExecutorService thread =
          mode.equals("virtual")
              ? (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null)
              : Executors.newSingleThreadExecutor(work -> new Thread(work, "paths"));
      thread.submit(() -> run(Double.parseDouble(arguments[0]))).get();
      thread.shutdown();
    }
  }

  public static class Walker implements IntUnaryOperator {
    static final MethodHandle HANDLE;
    static final Shape[] SHAPES = {new Round(), new Square(), new Flat()};
    static int visits;

    static {
      try {
        HANDLE = MethodHandles.lookup().findVirtual(Walker.class, "applyAsInt", MethodType.methodType(int.class, int.class));
      } catch (ReflectiveOperationException e) {
        throw new IllegalStateException(e);
      }
    }

    interface Shape {
      int visit(Walker walker, int depth);
    }

    static class Round implements Shape {
      public int visit(Walker walker, int depth) {
        return walker.applyAsInt(depth) + 1;
      }
    }

    static class Square implements Shape {
      public int visit(Walker walker, int depth) {
        return walker.applyAsInt(depth) + 2;
      }
    }

    static class Flat implements Shape {
      public int visit(Walker walker, int depth) {
        return walker.applyAsInt(depth) + 3;
      }
    }

    public int applyAsInt(int depth) {
      if (depth == 0) return work();
      switch (Log.pick(7)) {
        case 0:
          return SHAPES[Log.pick(3)].visit(this, depth - 1);
        case 1:
          return locked(depth - 1);
        case 2:
          return throughC(this, depth - 1);
        case 3:
          return catching(depth - 1);
        case 4:
          return handled(depth - 1);
        case 5:
          return wide(1, 2, 3, 4, 5, 6, 7, 8, depth - 1);
        default:
          return applyAsInt(depth - 1);
      }
    }

    synchronized int locked(int depth) {
      return applyAsInt(depth);
    }

    int catching(int depth) {
      try {
        return throwing(depth);
      } catch (IllegalStateException e) {
        return 0;
      }
    }

    int throwing(int depth) {
      throw new IllegalStateException(String.valueOf(applyAsInt(depth)));
    }

    int handled(int depth) {
      try {
        return (int) HANDLE.invokeExact(this, depth);
      } catch (Throwable e) {
        throw new AssertionError(e);
      }
    }

    // Some of its arguments go on the stack.
    int wide(long a, long b, long c, long d, long e, long f, long g, long h, int depth) {
      return applyAsInt(depth) + (int) (a + b + c + d + e + f + g + h);
    }

    // The loop is replaced on the stack. Every 200 visits it takes a branch that it never took
    // before, which deoptimizes it.
    int work() {
      Log.begin();
      int sum = 0;
      int surprise = ++visits % 200 == 0 ? visits / 200 : 0;
      for (int i = 0; i < 20_000; i++) {
        sum = first(sum + i);
        if (i != 10_000) continue;
        if (surprise == 1) sum += 3;
        if (surprise == 2) sum *= 5;
        if (surprise == 3) sum ^= 7;
        if (surprise == 4) sum -= 9;
        if (surprise == 5) sum /= 11;
      }
      Log.end();
      return sum;
    }

    static int first(int x) {
      return second(x * 31) + second(x >> 3);
    }

    static int second(int x) {
      return third(x ^ 0x5bd1e995) * 7;
    }

    static int third(int x) {
      return x / ((x & 255) + 1);
    }
  }

  public static void main(String[] arguments) throws Exception {
    Log.start(arguments);
  }
}
