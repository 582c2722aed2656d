/* Exits with 77, which Meson shows as a skip, if the GPU that CM_BACKEND asks for is absent. */
#include "../../../docs/examples/common/example.h"

int main(void)
{
    start_or_skip();
    return 0;
}
