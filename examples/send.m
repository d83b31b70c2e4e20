% Send a steered beam from MATLAB or GNU Octave, to the base station's HTTP port.
[cols, rows] = meshgrid(0:15, 0:15);
theta = 0.4 * rows + 1.1 * cols;

% jsonencode writes a matrix as a list of its rows, which is what psilink expects.
body = jsonencode(struct('maps', theta, 'unit', 'rad', 'bits', 4, 'snr_db', 15));
options = weboptions('MediaType', 'application/json', 'HeaderFields', {'Content-Type', 'application/json'});
reply = webwrite('http://127.0.0.1:50052/v1/send', body, options);
if ischar(reply)  % Octave leaves the decoding to the caller
    reply = jsondecode(reply);
end
fprintf('applied %dx%d in %d symbols, losing %.2f dB\n', size(reply.states), reply.symbols, reply.gain_loss_db);
