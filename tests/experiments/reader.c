/* For each line "PARAMETER USER" on standard input, refreshes and prints the answer as JSON. */
#include <coppice_experiments.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

static void print_text(coppice_text text) {
    if (text.length == 0) {
        printf("null");
    } else {
        printf("\"%.*s\"", (int)text.length, text.data);
    }
}

static void print_answer(const coppice_answer *answer) {
    static const char *const sources[] = {[COPPICE_FROM_WHITELIST] = "whitelist", [COPPICE_FROM_EXPERIMENT] = "experiment",
                                          [COPPICE_FROM_LAUNCH] = "launch", [COPPICE_FROM_DEFAULT] = "default"};
    const coppice_text names[] = {answer->layer, answer->experiment, answer->group};
    printf("[");
    switch (answer->type) {
    case COPPICE_BOOLEAN: printf(answer->integer ? "true" : "false"); break;
    case COPPICE_INTEGER: printf("%" PRId64, answer->integer); break;
    case COPPICE_DOUBLE: printf("%f", answer->number); break;
    case COPPICE_STRING: print_text(answer->text); break;
    case COPPICE_JSON: printf("%.*s", (int)answer->text.length, answer->text.data); break;
    }
    printf(", \"%s\", ", sources[answer->source]);
    for (int index = 0; index < 3; index++) {
        print_text(names[index]);
        printf(", ");
    }
    printf(answer->bucket < 0 ? "null]\n" : "%d]\n", answer->bucket);
}

int main(int count, char **words) {
    char error[256], parameter[64], user[64];
    coppice_reader *reader = coppice_reader_open(words[count - 1], error, 19);
    if (!reader) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    while (scanf("%63s %63s", parameter, user) == 2) {
        if (coppice_reader_refresh(reader, error, sizeof error) == COPPICE_REJECTED) {
            coppice_text revision = coppice_reader_revision(reader);
            fprintf(stderr, "keeping %" PRIu64 " (%.*s): %s\n", coppice_reader_generation(reader), (int)revision.length,
                    revision.data, error);
        }
        coppice_attribute unit[] = {{coppice_text_of("country"), coppice_text_of("CA")},
                                    {coppice_text_of("user_id"), coppice_text_of(user)}};
        coppice_answer answer;
        switch (coppice_evaluate(reader, coppice_text_of(parameter), user[0] == '-' ? NULL : unit, user[0] == '-' ? 0 : 2,
                                 time(NULL), &answer)) {
        case COPPICE_OK: print_answer(&answer); break;
        case COPPICE_UNKNOWN_PARAMETER: puts("\"unknown\""); break;
        case COPPICE_NOT_UTF8: puts("\"not UTF-8\""); break;
        }
        fflush(stdout);
    }
    coppice_reader_close(reader);
    coppice_reader_close(NULL);
    return 0;
}
