/* The native method of Paths.java. It calls back into Java. */
#include <jni.h>

/* NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): JNI finds it.  */
JNIEXPORT jint JNICALL Java_Paths_throughC(JNIEnv* env, jclass paths, jobject next, jint depth) {
  jmethodID apply =
      (*env)->GetMethodID(env, (*env)->GetObjectClass(env, next), "applyAsInt", "(I)I");
  (void)paths;
  return (*env)->CallIntMethod(env, next, apply, depth) + 1;
}
