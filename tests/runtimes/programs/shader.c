/* Usage: shader loop|mixed SECONDS
 * Has Mesa's llvmpipe run a fragment shader, on threads of its own. */
#define GL_GLEXT_PROTOTYPES
#include <GL/osmesa.h>
#include <stdlib.h>
#include <time.h>

enum { kSide = 512 };

int main(int argc, char** argv) {
  static unsigned char pixels[kSide * kSide * 4];
  const char* source =
      "void main() { vec2 c = gl_FragCoord.xy / 256.0 - 1.5, z = c; int i;"
      "  for (i = 0; i < 200 && dot(z, z) < 4.0; ++i)"
      "    z = vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;"
      "  gl_FragColor = vec4(sin(float(i)), z, 1.0); }";
  if (argc != 3) return 2;
  OSMesaContext context = OSMesaCreateContext(OSMESA_RGBA, NULL);
  if (!OSMesaMakeCurrent(context, pixels, GL_UNSIGNED_BYTE, kSide, kSide)) return 1;
  const GLuint shader = glCreateShader(GL_FRAGMENT_SHADER);
  glShaderSource(shader, 1, &source, NULL);
  glCompileShader(shader);
  const GLuint program = glCreateProgram();
  glAttachShader(program, shader);
  glLinkProgram(program);
  glUseProgram(program);
  for (const time_t end = time(NULL) + strtol(argv[2], NULL, 10); time(NULL) <= end;) {
    glRectf(-1, -1, 1, 1);
    glFinish();
  }
  return 0;
}
