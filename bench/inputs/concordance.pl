# Writes documents of made-up words, then indexes where each word occurs and what follows it.
use strict;
use warnings;

srand 1;
my @syllables  = qw(ka lo mi ren tus va bel do fi gra nu os pe qui sha zor);
my @vocabulary = map { join '', map { $syllables[rand @syllables] } 0 .. rand 5 } 1 .. 30_000;

for my $document (1 .. 2) {
    my @lines = map { join ' ', map { $vocabulary[rand() * rand() * @vocabulary] } 1 .. 12 } 1 .. 7_000;
    my %index;
    for my $number (0 .. $#lines) {
        my @words = split / /, $lines[$number];
        for my $position (0 .. $#words - 1) {
            my $entry = $index{ $words[$position] } //= {};
            push @{ $entry->{places} }, { line => $number, context => "@words[$position, $position + 1]" };
            $entry->{followers}{ $words[$position + 1] }++;
        }
    }
    my $report = join "\n", map { join ',', $_, sort keys %{ $index{$_}{followers} } } sort keys %index;
    print scalar(keys %index), ' ', unpack('%32C*', $report), "\n";
}
