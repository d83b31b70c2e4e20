% Send a steered beam from MATLAB or GNU Octave, to the base station's HTTP port.
[cols, rows] = meshgrid(0:15, 0:15);
theta = 0.4 * rows + 1.1 * cols;

% jsonencode writes a matrix as a list of its rows, which is what psilink expects.
request = tempname();
file = fopen(request, 'w');
fwrite(file, jsonencode(struct('maps', theta, 'unit', 'rad', 'bits', 4, 'snr_db', 15)));
fclose(file);

% Octave's webwrite posts only forms, so this uses curl, which works from both.
[failed, text] = system(['curl --silent --show-error --fail-with-body --noproxy "*" ', ...
    '--header "Content-Type: application/json" --data-binary "@', request, '" http://127.0.0.1:50052/v1/send']);
delete(request);
if failed
    error('psilink: %s', text);
end
reply = jsondecode(text);
fprintf('applied %dx%d in %d symbols, losing %.2f dB\n', size(reply.states), reply.symbols, reply.gain_loss_db);
