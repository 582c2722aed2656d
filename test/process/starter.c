/* Usage: starter [KEY VALUE]. Starts the runtime with that setting. */
#include <cmbuffer.h>

int main(int argc, char **argv)
{
    return (argc == 3 && cm_configure(argv[1], argv[2])) || cm_init();
}
