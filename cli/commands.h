/* Each command gets the arguments from its own name on, and returns the exit status. */
#ifndef CF_CLI_COMMANDS_H
#define CF_CLI_COMMANDS_H

int cli_run(int argc, char **argv);
int cli_generate(int argc, char **argv);
int cli_dump(int argc, char **argv);
int cli_profile(int argc, char **argv);
int cli_drift(int argc, char **argv);
int cli_bench(int argc, char **argv);

#endif
