/* Alone in its file, so that the linker leaves it out of a program that has its own main(). */
#include "suite.h"

int main(int argc, char **argv)
{
    return run_suite(argc, argv);
}
