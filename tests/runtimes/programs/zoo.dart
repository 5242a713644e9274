// Usage: zoo loop|mixed SECONDS
import 'dart:ffi';
import 'dart:isolate';

typedef Compare = Int32 Function(Pointer<Int32>, Pointer<Int32>);
final libc = DynamicLibrary.process();
final calloc = libc
    .lookupFunction<Pointer<Int32> Function(Size, Size), Pointer<Int32> Function(int, int)>('calloc');
final qsort = libc.lookupFunction<
    Void Function(Pointer<Int32>, Size, Size, Pointer<NativeFunction<Compare>>),
    void Function(Pointer<Int32>, int, int, Pointer<NativeFunction<Compare>>)>('qsort');
final numbers = calloc(27, 4);

@pragma('vm:never-inline')
int fib(int n) => n < 2 ? n : fib(n - 1) + fib(n - 2);

int descend(int depth, int Function(int) work) =>
    depth == 0 ? work(27) : descend(depth - 1, work) + 1;

int compare(Pointer<Int32> a, Pointer<Int32> b) => fib(16) * (a.value - b.value);

int sorting(int n) {
  qsort(numbers, n, 4, Pointer.fromFunction<Compare>(compare, 0));
  return n;
}

int thrower(int depth) => depth == 0 ? throw StateError('${fib(22)}') : thrower(depth - 1) + 1;

int catching(int n) {
  try {
    return thrower(4);
  } on StateError {
    return n;
  }
}

@pragma('vm:never-inline')
int outer(bool isMixed, int seconds) {
  var sum = 0;
  for (final watch = Stopwatch()..start(); watch.elapsed.inSeconds < seconds;) {
    sum += descend(5, fib);
    if (isMixed) sum += descend(5, sorting) + descend(5, catching);
  }
  return sum;
}

Future<void> main(List<String> arguments) async {
  final isMixed = arguments[0] == 'mixed';
  final seconds = int.parse(arguments[1]);
  final worker = isMixed ? Isolate.run(() => outer(true, seconds)) : null;
  outer(isMixed, seconds);
  await worker;
}
