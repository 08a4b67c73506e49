# Completion of phalloc for fish. cli/complete.c describes the answers.

function __phalloc_complete
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l answer (phalloc complete -- $words[2..] "$typed" 2>/dev/null)
    switch "$answer[1]"
        case words
            string join \n -- $answer[2..]
        case files
            set -l flag (string match --regex -- '^.*=' "$typed")
            printf '%s\n' "$flag"(__fish_complete_path (string replace --regex -- '^.*=' '' "$typed"))
        case 'program *'
            set -l start (math (string split ' ' $answer[1])[2] + 2)
            complete --do-complete (string join ' ' -- (string escape -- $words[$start..]) "$typed")
    end
end

complete --command phalloc --no-files --arguments '(__phalloc_complete)'
