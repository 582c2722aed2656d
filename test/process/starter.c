/* Usage: starter [KEY VALUE]. Starts the runtime, with that setting. */
#include <cmbuffer.h>

int main(int argc, char **argv)
{
    if (argc == 3 && cm_configure(argv[1], argv[2]) != CM_OK)
        return 1;
    return cm_init() != CM_OK;
}
